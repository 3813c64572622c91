"""What a study records about its sources: the catalog of files, and the ledger of their lines."""
