"""A CVXPY problem with named parts: show it, edit it, solve it."""
