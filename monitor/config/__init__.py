"""The settings, as immutable pydantic models, and the function that loads them."""

from monitor.config.loading import load_settings
from monitor.config.settings import ModelSettings, Settings

__all__ = ["ModelSettings", "Settings", "load_settings"]
