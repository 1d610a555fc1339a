"""Files on an SFTP server. The modules that import paramiko are imported on first use."""
