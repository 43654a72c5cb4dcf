// Starts every page: start here. Each panel (panel.js) asks /api/ one question, and draws its chart.js and table.js.
// A page's own module may listen for panel:drawn, and refill a panel with panelOf(section).fill(params).
import { startControls } from "./controls.js";
import { startForms } from "./forms.js";
import { panelOf } from "./panel.js";
import { watchVersion } from "./version.js";

watchVersion();
for (const section of document.querySelectorAll('.panel[data-state="loading"]')) panelOf(section).fill();
startForms();
startControls();
