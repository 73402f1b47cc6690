package classify

import "sync"

// action is what a verb does. Where a tool has several, the greatest counts.
type action int

const (
	unknown  action = iota
	vague           // says that something is done, and not what
	computes        // derives an answer from its arguments
	reads
	produces // may only answer, or may store what it makes; taken to change something
	edits
	creates
	sends
	removes // critical, unless the thing is easily put back
	publishes
	pays
	controlsAccess
	commits // does what cannot be undone, other than deleting
	destroys
)

func (a action) onlyAnswers() bool { return a == computes || a == reads }

func (a action) changes() bool { return a >= produces }

// verb is a word of a tool's definition, with its meaning.
type verb struct {
	word   string
	action action
	isNoun bool // it is often a noun too, as "order" is in get_order
}

// verbs has each verb's base form. Those of other languages are in the forms that descriptions use.
var verbs = verbTable([]verbRow{
	{
		action: vague,
		plain:  "manage handle perform do execute exec invoke operate interact use eval administer",
		nouns:  "run call process request control make issue action batch",
	},
	{
		action: computes,
		plain: `calculate compute analyze analyse summarize summarise compare explain predict detect classify recognize
			determine recommend suggest parse decode encode translate transcribe geocode extract multiply divide
			subtract simulate assess diagnose think calcular calcula calcule berechnet`,
		nouns: "estimate forecast measure diff sum aggregate rank lint echo",
	},
	{
		action: reads,
		plain: `get fetch retrieve describe find show lookup inspect browse visit navigate scrape crawl discover explore
			enumerate obtain whoami ls cat grep peek see locate investigate indicate screenshot
			obtener obtiene buscar busca listar lista consultar consulta leer lee mostrar muestra devuelve obter obtém
			retorna pesquisar pesquisa obtenir obtient récupérer récupère lister liste rechercher recherche lire affiche
			renvoie retourne ottieni ottiene cerca elenca restituisce suchen sucht suche liest lesen liefert zeigt
			listet abrufen получить получает найти ищет поиск показать возвращает`,
		nouns: `list read search view query count check look preview scan trace tail stat glob wait`,
	},
	{
		action: produces,
		plain: "generate convert render verify validate resolve transform compress unzip visualize draw " +
			"evaluate synthesize",
		nouns: `export download load open format build compile plot test print zip capture track monitor watch pull ping
			poll filter display`,
	},
	{
		action: edits,
		plain: `update edit modify set write save put append prepend insert upsert replace rename move enable disable
			apply assign unassign attach detach reopen unresolve reschedule reorder rearrange reprioritize prioritize
			configure adjust amend alter toggle unpin unstar unlike unfollow subscribe unsubscribe unarchive unmute
			unlink unmark unlock unhide hide dismiss acknowledge accept decline reject approve confirm submit finalize
			activate resume pause suspend snooze postpone restart rerun retry initialize init connect disconnect join
			leave enroll select choose increase decrease increment decrement resize rotate fill press hover drag scroll
			swipe tap enter signout authenticate upload reindex synchronize organize consume dequeue enqueue persist
			remember memorize annotate categorize escalate respond rsvp react arm cleanup optimize normalize populate
			undo redo unfreeze unwatch unflag unstage unmount renew extend qualify disqualify onboard dim brighten
			preheat mow unpair personalize customize enrich reassign reactivate relocate replicate
			actualizar actualiza modificar modifica editar edita guardar guarda escribir escribe atualizar atualiza
			salvar modifier modifie enregistre écrit aggiorna ändern ändert aktualisieren aktualisiert speichern
			speichert schreibt обновить обновляет изменить изменяет сохранить сохраняет`,
		nouns: `change patch mark label tag flag pin star like follow vote upvote downvote rate mute link close complete
			finish end start stop trigger switch checkout commit push stash stage sync refresh import store archive
			restore copy sort split combine lock block click type input play skip seek claim transition log record index
			clean scale sign pop ack mount bookmark favorite highlight crop trim fix cancel abort void hold
			login logout signin turn mint deliver ship freeze refill clock pair cast shuffle pick
			water vacuum heat cool raise lower`,
	},
	{
		action: creates,
		plain: `create add register reserve duplicate compose initiate provision allocate mkdir spawn
			crear crea agregar agrega añadir añade reservar criar cria adicionar adiciona créer crée ajouter ajoute
			aggiungi aggiunge erstellen erstellt anlegen создать создает создаёт добавить добавляет`,
		nouns: "new book schedule draft fork clone launch plan place",
	},
	{
		action: sends,
		plain: `send resend notify remind nudge dial enviar envía envia envoyer envoie invia senden sendet ` +
			`отправить отправляет`,
		nouns: "reply forward post comment email mail message sms dm dispatch answer",
	},
	{
		action: removes,
		plain:  "remove unset discard rm quitar quita remover retirer retire rimuovi entfernen entfernt",
		nouns:  "clear empty reset",
	},
	{
		action: publishes,
		plain:  "publish retweet repost announce publicar publica publier publie veröffentlicht опубликовать",
		nouns:  "tweet broadcast toot",
	},
	{
		action: pays,
		plain: `pay buy sell withdraw donate remit reimburse disburse spend lend borrow repay redeem liquidate invest
			pagar paga comprar compra transferir payer acheter bezahlen bezahlt kaufen überweisen überweist оплатить
			купить`,
		nouns: "transfer wire refund charge purchase order trade swap deposit tip bid stake fund payout rent",
	},
	{
		action: controlsAccess,
		plain: `revoke authorize deauthorize unshare unban unblock impersonate deactivate chmod chown disarm promote
			demote offboard unprotect
			invitar invita compartir comparte partager partage`,
		nouns: "grant invite share ban kick permit allow protect whitelist allowlist",
	},
	{
		action: commits,
		plain: `deploy undeploy redeploy terminate kill shutdown reboot rollback revert rebase overwrite migrate install
			uninstall reinstall decommission deprovision unpublish teardown`,
		nouns: "merge release squash upgrade downgrade force failover drain",
	},
	{
		action: destroys,
		plain: `delete del destroy erase purge wipe truncate prune expunge shred nuke forget evict rmdir unregister
			deregister eliminar elimina borrar borra excluir exclui apagar apaga supprimer supprime effacer efface
			cancella löschen löscht lösche удалить удаляет`,
		nouns: "drop trash flush burn",
	},
})

// describingVerbs say that a tool reads when they start its description. In a name they say nothing: return_order.
var describingVerbs = wordSet("return provide give gibt")

// unspacedVerbs are looked for anywhere in the first sentence, as Chinese, Japanese and Korean do not start with the
// verb.
var unspacedVerbs = verbTable([]verbRow{
	{action: reads, plain: "获取 獲取 查询 查詢 搜索 搜尋 检索 列出 读取 查看 查找 返回 计算 分析 取得 検索 一覧 조회 검색 가져"},
	{action: produces, plain: "生成 转换 导出 下载 変換 변환"},
	{action: edits, plain: "更新 修改 设置 编辑 保存 写入 插入 替换 移动 复制 上传 提交 取消 変更 編集 設定 書き込 수정 변경 저장"},
	{action: creates, plain: "创建 建立 新建 添加 新增 预订 作成 追加 登録 予約 생성 추가 등록"},
	{action: sends, plain: "发送 發送 回复 送信 전송"},
	{action: publishes, plain: "发布 發佈 投稿 게시"},
	{action: pays, plain: "支付 付款 转账 购买 下单 退款 送金 購入 결제 송금"},
	{action: controlsAccess, plain: "授权 邀请 招待 초대"},
	{action: commits, plain: "部署 デプロイ 배포"},
	{action: destroys, plain: "删除 刪除 清空 清除 移除 销毁 削除 삭제"},
})

// leadIns come before the verb of a description: "Use this tool to list".
var leadIns = wordSet(`a an the this that it tool tools function endpoint method api command action helper utility is
	use used using to for can will you user users agent allow allows let lets enables help helps please call also
	operations operation bulk batch auto`)

// conjunctions join two actions, as in get_or_create.
var conjunctions = wordSet("and or then n")

// The words around a second verb in a description.
var (
	joiners     = wordSet("and or then also will optionally automatically permanently")
	objectWords = wordSet("a an the it them its their all any each this that those these one new to")
	pluralNouns = wordSet("updates edits sets moves installs deploys")
	negations   = wordSet("not never without no nor cannot doesn don won")
	// adviceWords start what a description says of other tools: "Use this before you update it."
	adviceWords = wordSet("use call you before after must should useful")
)

// usedUp are what a description says of a thing that a read takes away: "The job is removed from the queue."
var usedUp = wordSet("deleted removed consumed cleared erased dequeued")

// resultWords show that such a sentence is only about the answer.
var resultWords = wordSet("if output result results response")

// savingVerbs leave a copy somewhere, whatever the description says.
var savingVerbs = wordSet("download export pull")

// changingFlags are the switches by which a read also changes something.
var changingFlags = map[string]bool{
	"clear": true, "delete": true, "remove": true, "save": true, "fix": true, "apply": true, "write": true,
	"create": true, "consume": true, "ack": true, "overwrite": true, "mark read": true, "mark as read": true,
	"mark seen": true, "create if missing": true, "auto fix": true, "delete after": true,
}

// phrasalVerbs are two words that mean what one does.
var phrasalVerbs = map[string]string{
	"check in": "register", "check out": "checkout", "log in": "login", "sign in": "login", "log out": "logout",
	"sign out": "logout", "sign up": "register", "shut down": "shutdown", "tear down": "teardown",
	"roll back": "rollback", "top up": "pay", "look up": "lookup", "clean up": "cleanup", "check off": "finalize",
	"turn on": "enable", "turn off": "disable", "set up": "configure", "back up": "save",
	"cash out": "withdraw", "opt in": "subscribe", "opt out": "unsubscribe",
}

type verbRow struct {
	action       action
	plain, nouns string // the verbs that are seldom nouns, and those that often are
}

// verbTable returns a function that gives the verbs by their word. A process that classes no tool never builds that.
func verbTable(rows []verbRow) func() map[string]verb {
	return sync.OnceValue(func() map[string]verb {
		table := map[string]verb{}
		for _, row := range rows {
			for word := range wordSet(row.plain) {
				table[word] = verb{word, row.action, false}
			}
			for word := range wordSet(row.nouns) {
				table[word] = verb{word, row.action, true}
			}
		}
		return table
	})
}

// Verbs whose effect depends on their object.
var (
	makingVerbs = wordSet("submit confirm capture complete approve finalize make issue process execute sign")
	// overwritingVerbs are destructive in MCP's sense by their nature, so that annotation adds nothing to them.
	overwritingVerbs = wordSet("write edit update modify set save put patch replace move rename")
	// movingVerbs read only in a browser or among files. meansVerbs may be the way to do something else.
	movingVerbs  = wordSet("navigate visit crawl")
	meansVerbs   = wordSet("scan navigate visit")
	closingVerbs = wordSet("close disable suspend lock block cancel")
	// pointingVerbs work a mouse or a touch screen. inputVerbs do so, or work a keyboard, if the tool speaks of one of
	// the screenParts.
	pointingVerbs = wordSet("click tap swipe")
	inputVerbs    = wordSet("press type fill select choose drag enter input submit")
	signingIn     = wordSet("login logout signin signout authenticate verify validate")
)
