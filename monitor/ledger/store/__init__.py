"""The DuckDB file: sessions, migrations, backups and encryption."""
