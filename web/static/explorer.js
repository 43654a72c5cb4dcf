// Starts every page. A page's own module may listen for panel:drawn, and refill a panel with panelOf(section).fill(params).
import { startControls } from "./controls.js";
import { panelOf } from "./panel.js";

for (const section of document.querySelectorAll('.panel[data-state="loading"]')) panelOf(section).fill();
startControls();
