py: { connector: dagster }
lake: { connector: localfiles, root: written }
