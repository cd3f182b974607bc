"""From images to features, once: trained networks, compiled graphs and the feature cache."""
