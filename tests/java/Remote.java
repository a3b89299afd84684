import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Executable;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;

/**
 * Calls Java methods for a test in another process. A line holds an object, a method's name and its arguments, and the
 * answer is one value. A value is a letter for its kind and then its text; harness/java.py is the other end.
 */
public class Remote {
    static final List<Object> objects = new ArrayList<>(List.of(Class.class));

    public static void main(String[] arguments) throws Exception {
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = lines.readLine()) != null; ) {
            Object[] values = Arrays.stream(line.split(" ")).map(Remote::read).toArray();
            try {
                System.out.println(write(call(values[0], (String) values[1], Arrays.copyOfRange(values, 2, values.length))));
            } catch (InvocationTargetException failure) {
                StringBuilder causes = new StringBuilder();
                for (Throwable cause = failure.getCause(); cause != null; cause = cause.getCause()) {
                    causes.append(cause).append(' ');
                }
                System.out.println("e" + encode(causes.toString()));
            }
        }
        System.exit(0);
    }

    static Object call(Object target, String name, Object[] arguments) throws Exception {
        // Only a public type's methods can be called, and the driver's own classes often are not public.
        ArrayDeque<Class<?>> types = new ArrayDeque<>(List.of(target.getClass()));
        if (target instanceof Class<?> named) {
            for (var constructor : named.getConstructors()) {
                if (name.equals("new") && fits(constructor, arguments)) return constructor.newInstance(arguments);
            }
            types.addFirst(named);
        }
        for (Class<?> type; (type = types.poll()) != null; ) {
            for (Method method : type.getMethods()) {
                boolean applies = Modifier.isStatic(method.getModifiers()) || type.isInstance(target);
                if (applies && method.getName().equals(name) && fits(method, arguments)
                        && method.canAccess(Modifier.isStatic(method.getModifiers()) ? null : target)) {
                    return method.invoke(target, arguments);
                }
            }
            types.addAll(List.of(type.getInterfaces()));
            if (type.getSuperclass() != null) types.add(type.getSuperclass());
        }
        throw new InvocationTargetException(new NoSuchMethodException(name));
    }

    static boolean fits(Executable method, Object[] arguments) {
        Class<?>[] types = method.getParameterTypes();
        boolean fits = types.length == arguments.length;
        for (int index = 0; fits && index < types.length; index++) {
            Object value = arguments[index];
            fits = !types[index].isPrimitive()
                    ? value == null || types[index].isInstance(value)
                    : value instanceof Boolean ? types[index] == boolean.class
                    : value instanceof Double ? types[index] == double.class
                    : value instanceof Number && types[index] == long.class
                            || value instanceof Integer && types[index] == int.class;
        }
        return fits;
    }

    static Object read(String value) {
        String text = value.substring(1);
        return switch (value.charAt(0)) {
            case 'n' -> null;
            case 'b' -> Boolean.valueOf(text);
            case 'i' -> Integer.valueOf(text);
            case 'l' -> Long.valueOf(text);
            case 'd' -> Double.valueOf(text);
            case 's' -> new String(Base64.getDecoder().decode(text), StandardCharsets.UTF_8);
            case 'x' -> Base64.getDecoder().decode(text);
            case 'a' -> Arrays.stream(text.split(",")).map(Remote::read).toArray(String[]::new);
            default -> objects.get(Integer.parseInt(text));
        };
    }

    static String write(Object value) {
        if (value == null) return "n";
        if (value instanceof Boolean) return "b" + value;
        if (value instanceof Byte || value instanceof Short || value instanceof Integer || value instanceof Long) return "i" + value;
        if (value instanceof Float || value instanceof Double) return "d" + value;
        if (value instanceof String text) return "s" + encode(text);
        if (value instanceof byte[] bytes) return "x" + Base64.getEncoder().encodeToString(bytes);
        if (value instanceof Object[] items) return "a" + String.join(",", Arrays.stream(items).map(Remote::write).toList());
        objects.add(value);
        return "o" + (objects.size() - 1);
    }

    static String encode(String text) {
        return Base64.getEncoder().encodeToString(text.getBytes(StandardCharsets.UTF_8));
    }
}
