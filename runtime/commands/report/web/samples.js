// Samples as the model got them, with their labels or its predictions.

const classPaint = label => `hsl(${(Math.max(0, label) * 137.5 + 50) % 360} 100% 67%)`;

function drawBox({box: [x0, y0, x1, y1], label, class: name, score}, [width], isTagged) {
  const unit = width / 260;
  const text = score === undefined ? name : `${name} ${score.toFixed(2)}`;
  const wide = (4 + 6 * text.length) * unit;
  const [left, top] = [Math.max(0, Math.min(x0, width - wide)), Math.max(0, y0 - 12 * unit)];
  return svg(
      'g', {}, svg('title', {}, text), svg('rect', {
        x: x0,
        y: y0,
        width: Math.max(0, x1 - x0),
        height: Math.max(0, y1 - y0),
        fill: 'transparent',
        stroke: classPaint(label),
        'stroke-width': 1.5 * unit
      }),
      isTagged && text && [
        svg('rect', {x: left, y: top, width: wide, height: 12 * unit, fill: classPaint(label)}),
        svg('text', {
          x: left + 2 * unit,
          y: top + 9.5 * unit,
          textLength: wide - 4 * unit,
          lengthAdjust: 'spacingAndGlyphs',
          style: `font-size:${10 * unit}px`
        },
            text)
      ]);
}

function drawPicture({jpeg, size, boxes = [], detections}) {
  const [width, height] = size;
  const shown = [...detections ?? boxes].reverse();
  const truth = ({box: [x0, y0, x1, y1], label}) => svg('rect', {
    x: x0,
    y: y0,
    width: x1 - x0,
    height: y1 - y0,
    fill: 'none',
    stroke: classPaint(label),
    'stroke-width': width / 200,
    'stroke-dasharray': width / 80
  });
  return svg(
      'svg', {viewBox: `0 0 ${width} ${height}`, role: 'img'},
      svg('image', {href: `data:image/jpeg;base64,${jpeg}`, width, height, preserveAspectRatio: 'none'}),
      detections && boxes.map(truth), shown.map(box => drawBox(box, size, shown.length <= 6)));
}

function drawSample(sample) {
  const line = (title, text) => text !== undefined && html('div', {}, html('span', {class: 'soft'}, `${title} `), text);
  return html(
      'figure', {}, sample.jpeg && drawPicture(sample),
      html(
          'figcaption', {},
          sample.text === undefined ? html('div', {class: 'soft'}, sample.key) : html('b', {}, sample.text),
          line('label', sample.truth), line('predicted', sample.prediction),
          line(titleOf('badness'), sample.badness === null ? 'not finite' : sample.badness?.toLocaleString('en'))));
}

function galleryCard(title, samples) {
  const hasDetections = samples.some(sample => sample.detections);
  const classes = new Map(
      samples.flatMap(({boxes = [], detections = []}) => [...boxes, ...detections]).map(box => [box.class, box.label]));
  return card(
      title, html('div', {class: samples[0].jpeg ? 'gallery' : 'gallery sentences'}, samples.map(drawSample)),
      classes.size > 0 &&
          html(
              'div', {class: 'legend'}, [...classes].map(([name, label]) => swatch(classPaint(label), name)),
              hasDetections && 'Scores of 0.3 and more; the labels are dashed.'));
}

function samplesCard(chain, samples) {
  const isPredicted = samples.some(sample => sample.detections || sample.prediction !== undefined);
  return galleryCard(
      isPredicted ? `${chain}: predictions at the last evaluation` : `${chain}: as the model gets them`, samples);
}
