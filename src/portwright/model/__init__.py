"""Plain values. Nothing here touches the machine."""
