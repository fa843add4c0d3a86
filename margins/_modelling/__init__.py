"""The user's CVXPY problem: functions, edits, and the arrays that it compiles to."""
