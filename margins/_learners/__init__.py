"""The built-in learners: from arguments and data to a primal, and to a form's terms."""
