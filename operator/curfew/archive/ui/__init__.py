"""The page that `curfew ui` opens. These files ask the database, and `templates/` draws what they find."""
