"""Plans bound to a device, model files, and what a trained model does: predict, test, export."""
