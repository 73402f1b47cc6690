CREATE TABLE refunds (
    id       serial PRIMARY KEY,
    order_id text NOT NULL,
    item     text NOT NULL,
    amount   numeric(10, 2) NOT NULL,
    permit   text
);
