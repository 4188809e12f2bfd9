"""The HTTP gateway, the web page and the `genbound` command."""
