"""HTTP only: routes, tokens, and how outcomes become replies."""
