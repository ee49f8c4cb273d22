"""Label Studio: a private server on this computer, and the client for it or for a lab's."""
