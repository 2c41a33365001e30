// Lays out a graph off the page's own thread.
import { arrange } from "./layout.js";

onmessage = ({ data }) => postMessage(arrange(data));
