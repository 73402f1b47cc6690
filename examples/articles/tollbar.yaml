# A valid id is not ownership. The gate asks the content system who owns each article.
version: 1
name: example-articles

facts:
  article: {http: "${CMS_URL}/articles/{key}"}
  # Or, from the database, with the same rules:
  # article: {sql: "select owner from articles where id = $1", database: "${CMS_DB}"}

tools:
  get_article:
    schema:
      type: object
      required: [article_id]
      properties:
        article_id: {type: string, minLength: 1}
        limit: {type: integer, minimum: 1, maximum: 20, default: 10}
    rules:
      - name: own-article
        # One answer for "missing" and "someone else's", so that ids cannot be probed.
        require: args.article_id in facts.article && facts.article[args.article_id].owner == caller.user
        message: This account has no such article.
    limits:
      - name: quota
        per: caller.user
        max: 100
        window: 1h
        message: The account has used its quota.
