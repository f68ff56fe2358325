"""Models behind each provider's own SDK. `registry.Models` is the way in."""
