raw: { connector: localfiles, root: data }
lake: { connector: localfiles, root: written }
mart: { connector: sqlite, path: written/mart.db }
