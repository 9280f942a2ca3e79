"""The console in Chromium. As a package, its tests share one browser and close it at their end."""
