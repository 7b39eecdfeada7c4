import {get} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {MEMORY, typeName, typesOf} from '../lib/format.js';
import {card, choice, heading, notice, pager, searchBox} from '../lib/parts.js';
import {legend, partitionChoice, queueTable} from '../lib/queues.js';
import {refresh} from '../lib/router.js';
import {windowsCard} from '../lib/windows.js';

const limit = 200;

/** @type {Set<string>} */
const folded = new Set();

/** @param {any} queue */
function indent(queue) {
  const style = {'margin-left': `${queue.depth}rem`};
  const onclick = () => {
    if (!folded.delete(queue.path)) folded.add(queue.path);
    refresh();
  };
  return queue.leaf ? h('span.fold', {style}) : h('button.fold', {style, onclick, 'aria-expanded': String(!folded.has(queue.path)), 'aria-label': `Fold ${queue.path}`});
}

/** @type {import('../main.js').Page} */
export default {
  path: '/queues',
  nav: {label: 'Queues', order: 20},
  async render(_, {partition, q = '', type, scale, offset}) {
    const tree = await get('/queues', {partition});
    /** @param {{path: string}} queue */
    const hidden = queue => [...folded].some(above => queue.path.startsWith(`${above}.`));
    /** @type {{path: string}[]} */
    const queues = tree.queues;
    const rows = queues.filter(queue => (q ? queue.path.toLowerCase().includes(q.toLowerCase()) : !hidden(queue)));
    const page = {total: rows.length, offset: Number(offset) || 0, limit};
    /** @type {import('../lib/parts.js').Option[]} */
    const types = typesOf(tree.total).map(name => [name, typeName(name)]);
    return [
      heading('Queues', 'A queue lends what it does not use of its guarantee, and may borrow up to its maximum.'),
      h('div.toolbar', searchBox('Find a queue'),
        choice('type', tree.memoryOnly ? types : [['', 'What binds'], ...types]),
        choice('scale', [['cluster', 'Cluster scale'], ['own', 'Own scale']]),
        partitionChoice(tree.partitions)),
      h('div.stack', tree.memoryOnly && type && type !== MEMORY && notice('info', `Only memory counts under DefaultResourceCalculator, so no queue is limited in ${typeName(type).toLowerCase()}.`)),
      card(null, [queueTable(tree, rows.slice(page.offset, page.offset + limit), {type, own: scale === 'own', indent: q ? undefined : indent}), pager(page)], legend()),
      windowsCard(tree.windows),
    ];
  },
};
