"""From a message, in any of Drasi's formats, to changes by key."""
