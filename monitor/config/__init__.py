"""Settings, merged from a TOML file, variables and flags."""

from monitor.config.loading import load_settings
from monitor.config.settings import ModelSettings, Settings

__all__ = ["ModelSettings", "Settings", "load_settings"]
