"""Reading the database: SQL views, `.ace` text, the QA report and the table of genes."""
