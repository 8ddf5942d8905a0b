"""Client and AsyncClient: one implementation of the protocol, over stdio, HTTP or in process."""
