package classify

// The nouns of tools' names, in the singular.
var (
	// credentials and accessNouns make any change critical.
	credentials = wordSet(`password passwd passphrase passcode credential secret token apikey keypair mfa 2fa totp
		authenticator certificate`)
	accessNouns = wordSet(`permission role acl access privilege grant policy invitation invite collaborator membership
		ownership admin administrator firewall visibility sharing iam allowlist whitelist webhook forwarding delegate
		door protection recovery`)
	// credentialKinds has the words that make a credential of the noun after them: ssh_key, and not cache_key.
	credentialKinds = map[string]set{
		"key":     wordSet("api ssh gpg access deploy signing encryption private public account license rotate"),
		"code":    wordSet("access backup entry lock"),
		"factor":  wordSet("two multi second"),
		"detail":  wordSet("bank banking payout"),
		"deposit": wordSet("direct"),
	}
	// entrances are unlocked by "open".
	entrances = wordSet("door garage gate lock")
	// standingOrders act on all that comes later, so one that forwards gives lasting access.
	standingOrders = wordSet("rule filter")
	// exposures are the arguments that say who can see a thing.
	exposures = wordSet("private public visibility")
	disks     = wordSet("disk drive partition volume")
	// screenParts show that a tool works a browser or a desktop.
	screenParts = wordSet("browser webpage element selector xpath screen keyboard mouse")
	// browsed are what one moves through only to read.
	browsed = wordSet(`browser page webpage web website site url link tab history dom file folder directory doc
		documentation code definition symbol repo repository`)
	people = wordSet("user member person people guest owner maintainer")
	// conversations may be joined without gaining rights over anything else.
	conversations = wordSet("channel chat conversation thread room event meeting calendar call list issue " +
		"task ticket card")
	// reversibles are easily put back after a removal.
	reversibles = wordSet(`label tag reaction emoji star like favorite favourite bookmark cart basket wishlist watchlist
		playlist queue assignee reviewer watcher follower participant attendee filter flag pin highlight selection vote
		dependency sub link format formatting style coupon discount`)
	// undoableDeletions are the reversibles that are gone from one place only, even when the verb is "delete".
	undoableDeletions = wordSet("reaction star like favorite favourite bookmark cart basket wishlist watchlist vote")
	accounts          = wordSet("account user profile")
	rights            = wordSet("role permission admin privilege")
	moneyNouns        = wordSet(`payment money fund transfer transaction payout refund charge wire remittance purchase
		order trade withdrawal`)
	baskets      = wordSet("cart basket order purchase payment product item")
	publicNouns  = wordSet("tweet toot post article blog announcement release gist")
	messageNouns = wordSet("message email mail sms comment reply notification dm chat draft")
	// lastingNouns are what a verb that only edits or creates may still make permanent.
	lastingNouns = wordSet("deployment migration deletion")

	// handovers are what "transfer" passes on without giving anything away.
	handovers = wordSet("human agent operator call chat conversation ticket issue file")
	// opened are what "open" only shows, unlike an account or a ticket.
	opened   = wordSet("file document node note page webpage website url link")
	archives = wordSet("archive zip tar tarball")

	// answerNouns end the name of a tool that has no verb, and only answers: user_info.
	answerNouns = wordSet(`info information detail status stat statistic history summary overview metadata total balance
		price quote rate weather time version health usage metric trend tree schema help doc documentation`)
	// contentNouns name results that anyone may have written, from the first byte to the last.
	contentNouns = wordSet(`file page webpage web website site url link html markdown text content body raw source code
		snippet script document doc documentation pdf readme article wiki wikipedia news feed rss note memo memory log
		output console stdout diff patch blob object attachment artifact transcript caption subtitle clipboard
		screenshot image png snapshot summary answer completion prompt template review gist paste value cache key secret
		config resource cell sheet spreadsheet section paragraph line chunk passage internet online google bing brave
		duckduckgo browser data json yaml xml csv description export download paper abstract post tweet response result
		dom bio resume cv letter contract agreement proposal report slide presentation notebook essay chapter lyric
		recipe guide manual tutorial instruction faq changelog manifest feedback newsletter blog translation stderr`)
	// listedContent is content even as the items of a list.
	listedContent = wordSet("log line content text output web internet online news review value link url")
	// metadataNouns end a name whose result is about content, and not the content: get_file_info.
	metadataNouns = wordSet("info information metadata stat status list listing id name permission tree")
	// letters are content one at a time, and records in a list.
	letters = wordSet("message email mail comment")
	// recordNouns are structured even after a verb that suggests a document: read_inbox.
	recordNouns = wordSet(`message email inbox mailbox contact calendar event transaction order cart basket history
		account balance user member channel product price discount invoice ticket issue task record graph node entity
		directory folder profile schedule booking reservation availability hour customer`)
	// contentWords, in a description's first sentence, say that the result is content.
	contentWords = wordSet("contents raw html markdown verbatim plaintext grep snippets excerpts lines web internet")
)

// The nouns of arguments' names, in the singular. An argument is known by its last word.
var (
	addressNouns = wordSet(`url uri href link host hostname endpoint domain website site webpage webhook ip server
		proxy feed`)
	pathNouns = wordSet("path dir directory folder file filename filepath dirname pathname")
	// outputWords make a path the place where a tool writes.
	outputWords = wordSet("output out save dest destination target download export local")
	idNouns     = wordSet("id uuid guid gid sid arn identifier slug handle sku ref sha number no num key")
	partyNouns  = wordSet(`to from cc bcc recipient receiver addressee payee beneficiary destination dest dst target
		source src email mail mailbox address phone telephone tel mobile fax iban bic swift account wallet card user
		username login member owner assignee reviewer participant attendee invitee guest collaborator contact customer
		vendor supplier merchant principal grantee person people channel room chat conversation thread group team org
		organization workspace project repo repository branch bucket table database collection queue topic namespace
		cluster service package device calendar attachment profile symbol ticker forward redirect cidr subnet agent
		manager approver organizer delegate employee candidate patient doctor pharmacy`)
	// postalNouns say where to, unless they only describe someone in a profile.
	postalNouns = wordSet("street city zip zipcode postcode")
	// notTargets are free content, amounts, times and options.
	notTargets = wordSet(`content body text message msg subject title description comment note summary caption memo
		reason prompt question answer query html markdown data value input observation label tag amount price total
		quantity qty count size limit offset cursor date time day datetime timestamp start end deadline due duration
		timezone at since until type kind format mode status state color colour style language lang locale currency unit
		priority version encoding method action operation option sort order selector confirmation otp code location font
		point`)
	// notIdentifiers come before "name", "number" or "key" where that identifies nothing that is acted on.
	notIdentifiers = wordSet(`first last middle given family display nick font color page line row column slide version
		idempotency sort api request correlation trace max min input field element`)
	// payloads are what a tool is given to store or to send.
	payloads    = wordSet("content body amount recipient to password")
	queryNouns  = wordSet("query q keyword term")
	amountNouns = wordSet("amount total price cost sum value cent")
	// minorUnits, in an amount's name or description, say that it counts hundredths.
	minorUnits = wordSet("cent pence minor smallest")
	// selectors are the arguments that choose among a tool's actions.
	selectors = wordSet("action method operation op command cmd mode verb subcommand")

	// codeArguments hold a program whatever the tool is called, and maybeCode only beside one of the languages.
	codeArguments  = wordSet("sql command cmd script cypher graphql javascript js shell bash commandline argv")
	maybeCode      = wordSet("code query statement expression source program function pipeline input")
	queryLanguages = wordSet("sql sqlite postgres postgresql mysql cypher graphql sparql gremlin")
	languages      = wordSet(`javascript js python typescript ruby lua bash shell powershell applescript terminal
		repl interpreter`)
	// terminals run whatever is typed into them.
	terminals    = wordSet("terminal shell bash repl tmux ssh")
	typedText    = wordSet("text input key keystroke line data")
	runningVerbs = wordSet("run execute exec eval evaluate")
)
