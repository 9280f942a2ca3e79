"""The Firecracker backend.

`launcher`, `instance` and `jail` run as root and use only the standard library. `backend`, `vm`
and `api` run in the unprivileged controller. `orders` is all that passes between the two.
"""
