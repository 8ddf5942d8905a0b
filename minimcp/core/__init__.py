"""The protocol itself: JSON-RPC, the lifecycle and the primitives. No I/O, no threads."""
