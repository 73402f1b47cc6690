// With `node --import`, has `ai` mean its previous major version.

import { register } from "node:module";

const hooks = 'export const resolve = (name, context, next) => next(name.replace(/^ai(?=$|\\/)/, "ai6"), context);';
register(`data:text/javascript,${encodeURIComponent(hooks)}`);
