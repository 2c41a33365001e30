// Maps a timeline's times to widths. Long idle stretches are squeezed, or a night's wait would hide all work.
export function timeScale(spans) {
  const first = spans[0].start;
  const last = spans.reduce((latest, span) => Math.max(latest, span.end), first + 0.001);
  const idle = [];
  let reached = first;
  for (const { start, end } of [
    ...spans.filter((span) => !span.waiting),
    { start: last, end: last },
  ]) {
    if (start > reached) idle.push([reached, start]);
    reached = Math.max(reached, end);
  }
  const busy = last - first - idle.reduce((sum, [start, end]) => sum + end - start, 0);
  const room = Math.max(busy * 0.15, 0.01);
  const gaps = idle.filter(([start, end]) => end - start > 2 * room);
  const saved = (at, [start, end]) =>
    Math.min(Math.max((at - start) / (end - start), 0), 1) * (end - start - room);
  const squeezed = (at) => gaps.reduce((width, gap) => width - saved(at, gap), at - first);
  const whole = squeezed(last);
  const percent = (width) => `${((100 * width) / whole).toFixed(2)}%`;
  return {
    gaps,
    place: (start, end) => ({
      left: percent(squeezed(start)),
      width: percent(squeezed(end) - squeezed(start)),
    }),
    timeAt(share) {
      let [low, high] = [first, last];
      while (high - low > 0.01) {
        const middle = (low + high) / 2;
        [low, high] = squeezed(middle) < share * whole ? [middle, high] : [low, middle];
      }
      return low - first;
    },
  };
}
