"""`zhner speed`: time zhner's models, CRF and scorer against baselines built from standard libraries."""
