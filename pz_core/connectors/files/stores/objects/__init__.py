"""What S3, Azure and Google Cloud Storage share: one store, over a small client for each."""
