# The package is named `deft`, as are the stubs that the other tests compile for themselves. So the
# tests that import it get a process of their own, which test_package.py starts.
collect_ignore = ["installed"]
