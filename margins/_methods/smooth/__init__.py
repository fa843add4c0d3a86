"""Methods for forms with smooth losses."""
