"""The update to deploy: shrunken coefficients, found without sampling."""
