// Fingers on a plot. Plotly would take every touch for a drag, and the page could not scroll.

/** Leave touches to the browser, which scrolls up and down and turns a tap into a click. */
function spareTouches(plot) {
  plot.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
}

/** A swipe across moves the view, and a pinch zooms it: each finger keeps the place that it touched. */
function followFingers(plot, rangeNow, zoom) {
  const fingers = new Map(); // by pointer: where it is across the plot, from 0 to 1, and its place
  let isDrawing = false;
  const across = ({ clientX }) => {
    const { left, width } = plot.querySelector(".nsewdrag").getBoundingClientRect();
    return (clientX - left) / width;
  };
  const anchor = () => {
    const [from, to] = rangeNow();
    for (const finger of fingers.values()) finger.place = from + finger.at * (to - from);
  };
  const draw = () => {
    const [one, other] = fingers.values(), [from, to] = rangeNow();
    const isPinch = other && Math.abs(other.at - one.at) > 0.02;
    const span = isPinch ? Math.abs((other.place - one.place) / (other.at - one.at)) : to - from;
    if (isDrawing && one) zoom(one.place - one.at * span, one.place + (1 - one.at) * span);
    isDrawing = false;
  };
  plot.addEventListener("pointerdown", (event) => {
    if (event.pointerType !== "touch") return;
    fingers.set(event.pointerId, { at: across(event), began: event });
    anchor();
  });
  addEventListener("pointermove", (event) => {
    const finger = fingers.get(event.pointerId);
    if (!finger) return;
    const [sideways, upright] = ["clientX", "clientY"].map((axis) => Math.abs(event[axis] - finger.began[axis]));
    if (fingers.size === 1 && sideways < Math.max(upright, 8)) return; // a tap, or the start of a scroll
    finger.at = across(event);
    if (!isDrawing) requestAnimationFrame(draw);
    isDrawing = true;
  });
  for (const ending of ["pointerup", "pointercancel"]) {
    addEventListener(ending, ({ pointerId }) => {
      draw();
      fingers.delete(pointerId);
      anchor();
    });
  }
}
