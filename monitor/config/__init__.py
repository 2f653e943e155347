"""Settings: flags override the environment, which overrides a TOML file."""

from monitor.config.settings import ModelSettings, Settings, load_settings

__all__ = ["ModelSettings", "Settings", "load_settings"]
