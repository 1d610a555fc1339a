"""Files in Google Cloud Storage, through its JSON API or, with HMAC keys, its S3 protocol."""
