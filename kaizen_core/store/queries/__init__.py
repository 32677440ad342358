"""The SQL behind the dashboard's pages. Each query takes a `Reader`, from `Store.reader()`."""
