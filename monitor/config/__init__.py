"""Settings, merged from a TOML file, variables and flags."""

from monitor.config.settings import ModelSettings, Settings, load_settings

__all__ = ["ModelSettings", "Settings", "load_settings"]
