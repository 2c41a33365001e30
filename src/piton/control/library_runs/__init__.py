"""Commands that work by running a library graph, such as `piton auto` and `piton panel`."""
