"""The rules by which outcomes label predictions. They need arrays alone, and no store."""
