// Starts the page. The files in script/ come before this one, in the same module.

showHeading();
zoomTo(everything);
followAddress();
new ResizeObserver(drawAll).observe(map.box);
matchMedia("(prefers-color-scheme: dark)").onchange = drawAll;
