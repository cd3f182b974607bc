"""Reports: one page, with tables and figures for papers. Every number comes from result files."""
