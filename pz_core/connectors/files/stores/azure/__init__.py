"""Files in Azure Blob Storage, and in Data Lake Storage through the same API."""
