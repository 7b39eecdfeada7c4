import {drawUsage} from '../charts.js';
import {get, observing} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {duration, number, time} from '../lib/format.js';
import {lendingNotices} from '../lib/lending.js';
import {badge, card, choice, heading, notice, table} from '../lib/parts.js';
import {withQuery} from '../lib/router.js';

const hourMs = 3600000;

/** @type {import('../charts.js').Charts} */
let latest;

// The charts live in a shadow tree, where an update of the page leaves them and their listeners alone.
customElements.define('clew-usage', class extends HTMLElement {
  static observedAttributes = ['stamp'];
  #into = document.createElement('div');
  #width = 0;

  constructor() {
    super();
    this.attachShadow({mode: 'open'}).append(h('link', {rel: 'stylesheet', href: import.meta.resolve('../charts.css')}), this.#into);
    new ResizeObserver(() => this.#into.clientWidth !== this.#width && requestAnimationFrame(() => this.attributeChangedCallback())).observe(this.#into);
  }

  attributeChangedCallback() {
    this.#width = this.#into.clientWidth;
    if (this.#width > 0) drawUsage(this.#into, latest);
  }
});

/** @returns {Promise<import('../charts.js').Change[]>} none for a visitor who may not see the configuration */
async function changes() {
  /** @type {{versions?: any[]}} */
  const {versions = []} = !observing && (await get('/visitor')).user ? await get('/config') : {};
  return versions.map(v => ({atMs: v.timeMs, label: `Version ${v.number} by ${v.author}: ${v.note || v.route}`, href: `#/config/${v.number}`}));
}

/** @param {any} sla @returns {string} */
function measured(sla) {
  if (sla.measure !== 'finish-by') return duration(sla.valueMs);
  return sla.valueMs > 0 ? `${duration(sla.valueMs)} late` : 'on time';
}

/** @param {any[]} slas */
const slaTable = slas => table([
  ['SLA', sla => sla.name, 'grow'],
  ['Goal', sla => sla.goal, 'wide'],
  ['Measured', sla => sla.jobs > 0 && measured(sla), 'num'],
  ['Over the limit', sla => `${number(sla.misses)} of ${number(sla.jobs)}`, 'num wide'],
  ['Result', sla => (sla.jobs === 0 ? badge('plain', 'no jobs') : badge(sla.met ? 'good' : 'bad', sla.met ? 'met' : 'missed'))],
], slas, '');

/** @param {{user: string, apps: number, of: number, queue: string}} dominant */
const dominantNotice = ({user, apps, of, queue}) => notice('info',
  `${user} submitted ${apps} of the ${of} applications in ${queue}, so its user limits tell no tenants apart.`);

/** @type {import('../main.js').Page} */
export default {
  path: '/usage',
  nav: {label: 'Usage', order: 55},
  refreshMs: 30000,
  async render(_, {hours = '24', queue}) {
    const spanMs = Number(hours) * hourMs;
    const query = {fromMs: Date.now() - spanMs, steps: spanMs > 24 * hourMs ? 750 : 300, charted: true, queue};
    const [usage, marks] = await Promise.all([get('/usage', query), changes()]);
    latest = {views: [usage], changes: marks};
    return [
      heading('Usage', [`Since ${time(usage.fromMs)}, in steps of ${duration(usage.stepMs)}. Demand is allocated plus pending, and is never capped. `,
        queue && h('a', {href: withQuery({queue: ''})}, 'Show all queues')],
      choice('hours', [['24', '24 hours'], ['3', '3 hours'], ['168', '7 days'], ['720', '30 days']])),
      h('div.stack', usage.slaError && notice('bad', `The SLA file cannot be used: ${usage.slaError}`),
        usage.usedIsEstimate && notice('info', 'Real use is an estimate: Hadoop’s NodeManager reports one sum, which is shared out by container size.'),
        lendingNotices(usage.lending),
        usage.dominant?.map(dominantNotice)),
      usage.slas && card('SLAs', slaTable(usage.slas)),
      card('Demand, allocation and guarantee', h('clew-usage', {stamp: String(Date.now()), style: {display: 'block', padding: '0 1rem .5rem'}})),
    ];
  },
};
