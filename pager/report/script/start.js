showHeading();
zoomTo(everything);
followAddress();
new ResizeObserver(drawAll).observe(map.box);
matchMedia("(prefers-color-scheme: dark)").onchange = drawAll;
