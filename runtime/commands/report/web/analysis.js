// What a task has made of an evaluation: plots, matrices, and its worst samples.

// It covers 0 to 1, and any value beyond.
function unitAxis(values) {
  const low = values.reduce((least, value) => Math.min(least, value), 0);
  const ticks = roundTicks(low, values.reduce((most, value) => Math.max(most, value), 1), 5);
  return {ticks, share: value => (value - ticks[0]) / (ticks.at(-1) - ticks[0])};
}

function plotChart({x_title: across = '', y_title: up = '', parameter = '', curves = []}) {
  const lines = curves.map(({name = '', x = [], y = [], at = []}, number) => ({
                             name,
                             paint: color(number),
                             points: x.map((own, i) => ({x: own, y: y[i], at: at[i]}))
                                         .filter(point => Number.isFinite(point.x) && Number.isFinite(point.y))
                           }));
  const points = lines.flatMap(line => line.points.map(point => ({...point, line})));
  const [xAxis, yAxis] = [unitAxis(points.map(point => point.x)), unitAxis(points.map(point => point.y))];
  const height = 300;
  const reading = html('div', {class: 'legend'});
  const describe = ({x, y, at, line}) => reading.replaceChildren(swatch(line.paint, [
    `${line.name}: ${across} ${figure(x)}`, `${up} ${figure(y)}`, at !== undefined && `${parameter} ${figure(at)}`
  ].filter(Boolean).join(', ')));
  const plot = fitted(height, width => {
    const [left, right, top, bottom] = [46, width - 14, 8, height - 36];
    const x = value => left + (right - left) * xAxis.share(value);
    const y = value => bottom + (top - bottom) * yAxis.share(value);
    const rule = d => svg('path', {d, stroke: 'var(--line)'});
    const text = (attributes, words) => svg('text', {'text-anchor': 'middle', ...attributes}, words);
    const xTick = tick => [rule(`M${x(tick)} ${top}V${bottom}`), text({x: x(tick), y: bottom + 15}, figure(tick))];
    const yTick = tick =>
        [rule(`M${left} ${y(tick)}H${right}`), text({x: left - 6, y: y(tick) + 4, 'text-anchor': 'end'}, figure(tick))];
    const drawLine = ({points: own, paint}) =>
        [svg('polyline', {
           points: own.map(point => `${x(point.x)},${y(point.y)}`).join(' '),
           fill: 'none',
           stroke: paint,
           'stroke-width': 2,
           'stroke-linejoin': 'round'
         }),
         own.length <= 10 && own.map(point => svg('circle', {cx: x(point.x), cy: y(point.y), r: 3, fill: paint}))];
    const picture =
        svg('svg', {width, height, role: 'img', class: 'plot'}, xAxis.ticks.map(xTick), yAxis.ticks.map(yTick),
            text({x: (left + right) / 2, y: height - 4}, across),
            text({transform: `translate(10 ${(top + bottom) / 2}) rotate(-90)`}, up), lines.map(drawLine).reverse());
    picture.addEventListener('pointermove', ({clientX, clientY}) => {
      const frame = picture.getBoundingClientRect();
      const gap = point => Math.hypot(frame.left + x(point.x) - clientX, frame.top + y(point.y) - clientY);
      if (points.length > 0) describe(points.reduce((nearest, point) => gap(point) < gap(nearest) ? point : nearest));
    });
    picture.addEventListener('pointerleave', () => reading.replaceChildren());
    return picture;
  });
  const entry = ({name, paint, points: own}) => swatch(paint, own.length > 0 ? name : `${name} (no points)`);
  return [plot, html('div', {class: 'legend'}, lines.map(entry)), reading];
}

function matrixChart({row_title: down = '', column_title: across = '', rows = [], columns = [], counts = []}) {
  const heading = (name, scope) => html('th', {scope, title: name}, html('div', {}, name));
  const drawRow = (name, row) => {
    const own = counts[row] ?? [];
    const total = sum(own) || 1;
    const cell = (count, column) => html(
        'td', {
          style: `background:color-mix(in srgb, var(--c0) ${percent(0.7 * count / total)}, transparent)`,
          title: `${down} ${name}, ${across} ${columns[column]}: ${count}, ${percent(count / total)} of the row`
        },
        count === 0 ? '' : figure(count));
    return html('tr', {}, heading(name, 'row'), own.map(cell));
  };
  const corner = html('th', {class: 'corner'}, `${across} \u2192`, html('br'), `${down} \u2193`);
  return html(
      'div', {class: 'matrix'},
      html('table', {}, html('tr', {}, corner, columns.map(name => heading(name, 'col'))), rows.map(drawRow)));
}

const headingOf = (owner, title, step) => `${owner}: ${title} at step ${step.toLocaleString('en')}`;

// A large matrix gets the page's whole width.
function chartCards(run, prefix = '') {
  return Object.entries(run.analysis ?? {}).flatMap(([chain, {step, plots = [], matrices = []}]) => {
    const framed = (chart, draw) =>
        card(headingOf(prefix + chain, chart.title ?? '', step), draw(chart), chart.note ? soft(chart.note) : null);
    const isLarge = matrix => matrix.columns?.length > 10;
    const small = [
      ...plots.map(plot => framed(plot, plotChart)),
      ...matrices.filter(matrix => !isLarge(matrix)).map(matrix => framed(matrix, matrixChart))
    ];
    return [small.length > 0 && grid(small), ...matrices.filter(isLarge).map(matrix => framed(matrix, matrixChart))];
  });
}

function worstCards(run) {
  return Object.entries(run.analysis ?? {})
      .map(([chain, {step, worst}]) => worst && galleryCard(headingOf(chain, 'the worst samples', step), worst));
}
