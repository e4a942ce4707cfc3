"""`pgwake doctor`. `checkup` lists the checks in order, and each has a module of its own."""
