kiln_add_sources(*.c)
